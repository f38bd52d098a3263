"""The models that users bring: LightGBM, XGBoost, ONNX, and scikit-learn estimators."""
