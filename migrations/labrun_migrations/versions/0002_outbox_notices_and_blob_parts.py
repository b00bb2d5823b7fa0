"""The mail outbox, notices, dates and sizes of kept homes, and courses' files in parts"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_PART = 256 * 1024


def upgrade() -> None:
    op.create_table(
        "outbox",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("recipient", sa.Text(), nullable=False, index=True),
        sa.Column("asked_by", sa.Text(), nullable=True),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("next_attempt_at", sa.Double(), nullable=True, index=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "notices",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("account_id", sa.Text(), nullable=False, index=True),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("lesson", sa.Text(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["account_id"], ["accounts.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.add_column("runs", sa.Column("folder", sa.Text(), nullable=True))
    op.add_column("runs", sa.Column("shadowing", sa.Text(), nullable=True))
    op.add_column("work", sa.Column("version_id", sa.Text(), nullable=True))
    _date_kept_homes()
    _split_blobs()


def _date_kept_homes() -> None:
    """A home was set aside when the next one came into use."""
    op.add_column("homes", sa.Column("set_aside_at", sa.Double(), nullable=True))
    op.add_column("homes", sa.Column("size", sa.BigInteger(), nullable=True))
    op.execute(
        """
        UPDATE homes SET set_aside_at = coalesce(
            (SELECT min(later.used_since) FROM homes AS later
             WHERE later.lab_id = homes.lab_id AND later.used_since > homes.used_since),
            used_since)
        WHERE delete_at IS NOT NULL
        """
    )
    with op.batch_alter_table("homes") as homes:
        homes.drop_column("turn")


def _split_blobs() -> None:
    parts = op.create_table(
        "blob_parts",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["sha256"], ["blobs.sha256"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("sha256", "position"),
    )
    blobs = sa.table("blobs", sa.column("sha256"), sa.column("content", sa.LargeBinary))
    connection = op.get_bind()
    for sha256 in connection.scalars(sa.select(blobs.c.sha256)).all():
        stored = sa.select(blobs.c.content).where(blobs.c.sha256 == sha256)
        content = connection.execute(stored).scalar_one()
        for position, start in enumerate(range(0, len(content), _PART)):
            part = {"position": position, "content": content[start : start + _PART]}
            connection.execute(parts.insert(), {"sha256": sha256, **part})
    with op.batch_alter_table("blobs") as table:
        table.drop_column("content")
