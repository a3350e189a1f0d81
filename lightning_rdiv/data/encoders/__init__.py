"""Fitted maps from typed values to features. They are fitted blind to the sides."""
