"""A trained model put to use: labelling new images, and showing how it decides."""
