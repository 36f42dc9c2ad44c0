"""Classifiers that were made elsewhere: Paddle static models and ONNX files."""
