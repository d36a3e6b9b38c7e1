package store

// The statements whose plans are tested.
const (
	ConcernsSQL      = concernsSQL
	WaitingAfterSQL  = waitingAfterSQL
	NewestWaitingSQL = newestWaitingSQL
	CountWaitingSQL  = countWaitingSQL
	RenewLeasesSQL   = renewLeasesSQL
)
