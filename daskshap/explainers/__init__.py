"""Model + background + options → Shapley values. Nothing here knows of tables on disk."""
