"""A camera's lens and pose: from boards, from measured points, or from another tool's files."""
