"""Where bytes come from: local files, web servers, the Hugging Face hub and S3."""
