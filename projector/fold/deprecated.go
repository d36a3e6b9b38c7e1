package fold

// Fruitless is AttemptsWithoutProgress.
//
// Deprecated: Use [Fold.AttemptsWithoutProgress].
func (f *Fold) Fruitless() int { return f.AttemptsWithoutProgress() }

// Releases is HandBacks.
//
// Deprecated: Use [Fold.HandBacks].
func (f *Fold) Releases() int { return f.HandBacks() }

// StopsShort is IsTruncatedJSON.
//
// Deprecated: Use [IsTruncatedJSON].
func StopsShort(arguments string) bool { return IsTruncatedJSON(arguments) }
