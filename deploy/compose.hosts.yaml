# On the main machine, lets other hosts reach the database and Redis: see docs/deployment.md.

services:
  postgres:
    ports:
      - ${LABRUN_PRIVATE_ADDRESS:?this machine's address on the hosts' private network}:5432:5432
  redis:
    ports:
      - ${LABRUN_PRIVATE_ADDRESS}:6379:6379
