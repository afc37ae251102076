"""What readers call the models that the book uses."""

PAPER_NAMES = {"glove": "GloVe", "roberta": "RoBERTa", "modernbert": "ModernBERT"}
#: A notebook goes on without one of these if it cannot be downloaded.
BOOK_NAMES = PAPER_NAMES | {"openai-community/gpt2": "GPT-2"}
