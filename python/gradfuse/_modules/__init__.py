"""The classes that `gradfuse.nn` gives their public names."""
