"""From files to one table of images, labels, domains and groups."""
