"""Questions about a run. Plain results come out; presenting them is the front ends' job."""
