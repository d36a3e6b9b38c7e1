package store

// The statements whose plans are tested.
const (
	ConcernsSQL    = concernsSQL
	RenewLeasesSQL = renewLeasesSQL
)
