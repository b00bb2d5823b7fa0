"""The lesson that a planned warm-up is for"""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("classes", sa.Column("warm_lesson", sa.Text()))
