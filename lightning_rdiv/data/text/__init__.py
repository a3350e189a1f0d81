"""What can be measured of texts in any script without a pretrained model."""
