"""Generated pictures of documents, with made-up contents, to train on beside real photos."""
