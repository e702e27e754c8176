"""Sets up a module that is an environment of conda packages.

    child           the process that does it, which `inputs.set_up` starts
    installing      from the archive to the root
    relocation      writes the root's path into files
    activation      what each job must be given
    batch_files     inside a job on Windows, runs the packages' activation scripts

The archive is a stranger's, and this happens outside the sandbox. So nothing in it is run, and it is unpacked by the
code that unpacks every archive, rather than by a conda installer, which trusts the paths and links in a package.
"""
