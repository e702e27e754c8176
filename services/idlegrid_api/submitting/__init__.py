"""How a posted workflow becomes an application: `submit`, and the checks and warnings on its way."""
