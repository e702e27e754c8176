"""The grid-wide partition: tokens, machines, modules, settings, flocks and the audit log. `registry` joins them."""
