"""Sets up a module that is an environment of conda packages.

    delegation      the agent's side: starts the child, and waits for it
    child, chores   the child's work, and its life
    installing      from the archive to the root
    relocation      writes the root's path into files
    activation      what each job must be given
    batch_files     inside a job on Windows, runs the packages' activation scripts

The archive is a stranger's, and this happens outside the sandbox. So nothing in it is run, and it is unpacked by the
code that unpacks every archive, rather than by a conda installer, which trusts the paths and links in a package.
"""
