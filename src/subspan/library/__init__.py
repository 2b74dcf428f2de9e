"""A photo library: an index of faces, the decisions of its user, XMP tags and the review page."""
