"""Turn the model into a dtype, a construct parser or a C header."""
