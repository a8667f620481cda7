"""The built-in tool loop, which makes an agent of a bare model."""
