"""The model of the labels of images and clouds."""
