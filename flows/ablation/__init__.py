"""`ulmfit ablate`: a study's variants, run as trials and compared in MLflow. `studies/` holds the built-in ones."""
