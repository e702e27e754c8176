"""Applications and jobs as users see them. Nothing here changes any state."""
