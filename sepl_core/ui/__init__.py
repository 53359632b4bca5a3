"""What the screens share. They read input, call the core and show the result."""
