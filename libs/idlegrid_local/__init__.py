"""The local grid: RabbitMQ, MongoDB, the services and some workers, run in the background as the user.

grid         LocalGrid, the way in: up, down, processes
home         where a grid keeps its files, and how a client finds it
settings     what a grid remembers: options, ports, secrets
plan         from settings to the list of processes
readiness    whether jobs can run, and if not, which process is to blame
rabbitmq, mongodb
             each server's configuration and command
conda, fetch
             programs from conda-forge, cached for all homes
supervision, supervisor, processes
             keeping any list of processes running
"""
