"""Service levels: pursuing an application's deadline and budget."""
