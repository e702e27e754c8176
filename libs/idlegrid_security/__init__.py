"""Keys, certificates, signatures and ciphers, over `cryptography`. It opens no file or socket, and reads no clock."""
