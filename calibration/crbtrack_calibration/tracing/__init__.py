"""The page on which a site is traced from the picture of its floor plan."""
