"""Adds the person of a console session that began with single sign-on."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.add_column("sign_in", sa.Column("person", sa.JSON()))
