"""How linearly does this embedding space encode this relation?"""
