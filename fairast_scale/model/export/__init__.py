"""Write a model as one ONNX graph, from source columns to decision."""
