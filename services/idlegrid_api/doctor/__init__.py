"""`idlegrid doctor`, on the api's side: `facts` asks everything at once, and `judgements` says what it means."""
