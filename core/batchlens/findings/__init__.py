"""Every doubt about a run or its data.

A check returns a `Finding`: a code, what it is about, and the values that show it. The words are
all in this package, and are put together only when a finding is shown. The app's header, `info`,
`verify` and the warnings of other commands filter one list of findings.
"""
