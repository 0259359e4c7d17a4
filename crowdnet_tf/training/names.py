"""What can be trained. The command line reads these without importing TensorFlow."""

ARCHITECTURES = ("can", "ecan", "pgcnet", "csrnet", "can-simple", "can-concat", "can-ncont")
RECIPES = ("practical", "paper")
