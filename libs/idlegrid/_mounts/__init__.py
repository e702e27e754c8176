"""Serves folders of this machine to an application's jobs. The workers that ask are not trusted.

confinement   reaches a path's place without ever leaving the folder
folder        does what each call asks
repeats       lets a change take effect once, and not at all from an attempt that has been replaced
serving       the sockets at the warehouses, for as long as the application is active
"""
