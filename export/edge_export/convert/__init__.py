"""From a Paddle network to a float ONNX classifier."""
