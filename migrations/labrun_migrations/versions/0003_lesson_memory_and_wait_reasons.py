"""Lessons' measured memory, why a run waits, and how far a check has come"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "lesson_memory",
        sa.Column("version_id", sa.Text(), nullable=False),
        sa.Column("lesson", sa.Text(), nullable=False),
        sa.Column("kernel_bytes", sa.BigInteger(), nullable=False),
        sa.Column("background_bytes", sa.BigInteger(), nullable=False),
        sa.Column("peak_bytes", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["version_id"], ["versions.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("version_id", "lesson"),
    )
    op.add_column("runs", sa.Column("waiting_for", sa.Text(), nullable=True))
    op.add_column("versions", sa.Column("check_position", sa.Text(), nullable=True))
