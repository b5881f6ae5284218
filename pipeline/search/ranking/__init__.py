"""Choosing and scoring the candidates for a search.

1. `weights` gives each term a weight by its rarity, and corrects or drops the terms that no file has.
2. `shortlist` asks the engine for the files with every word, by BM25. If there are few, or the query is long, it adds
   files with about half of the words, or with a rare one in their name or sender.
3. It reorders them in batches by `scores`, which adds each file's best page. Of nearly equal files the newest is first.
4. `scores` ranks the pages of each hit, by BM25 within that file.

If search by meaning is on, `meaning` adds to the last three steps.
"""
