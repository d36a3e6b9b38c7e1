package socket

import (
	"container/list"
	"sync"
)

// holdOverhead is about how many bytes a create or a steer takes beside its JSON.
const holdOverhead = 512

// A shelf is the memory for what an API's sockets keep between requests. Nobody waits for it. It has two kinds of content:
//
//   - A slot has a lane's chain. It is emptied when its memory is needed, and the client then sends its history again.
//   - A hold pays for something that must not be lost, such as a create that waits. It is refused if there is no room.
//
// One chain may take half of the shelf. All holds may take half, and those of one tenant a quarter.
type shelf struct {
	capacity int

	mu      sync.Mutex
	total   usage
	tenants map[string]*tenantShelf
}

// A usage is the bytes that chains and holds take.
type usage struct{ chains, holds int }

type tenantShelf struct {
	usage
	// filled has the slots that are not empty, in the order in which they were last filled.
	filled list.List
}

func newShelf(capacity int) *shelf {
	return &shelf{capacity: capacity, tenants: map[string]*tenantShelf{}}
}

// of needs sh.mu.
func (sh *shelf) of(tenant string) *tenantShelf {
	if sh.tenants[tenant] == nil {
		sh.tenants[tenant] = &tenantShelf{}
	}
	return sh.tenants[tenant]
}

// makeRoom needs sh.mu. It empties the oldest slots of whichever tenant has the most in chains, until all fits.
func (sh *shelf) makeRoom() {
	for sh.total.chains+sh.total.holds > sh.capacity {
		var largest *tenantShelf
		for _, tenant := range sh.tenants {
			if largest == nil || tenant.chains > largest.chains {
				largest = tenant
			}
		}
		largest.filled.Front().Value.(*slot).replace(nil)
	}
}

// A hold is a number of bytes on a shelf.
type hold struct {
	shelf  *shelf
	tenant *tenantShelf
	size   int
}

// hold returns nil if there is no room.
func (sh *shelf) hold(tenant string, size int) *hold {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	h := &hold{shelf: sh, tenant: sh.of(tenant), size: holdOverhead + size}
	if h.tenant.holds+h.size > sh.capacity/4 || sh.total.holds+h.size > sh.capacity/2 {
		return nil
	}
	h.tenant.holds += h.size
	sh.total.holds += h.size
	sh.makeRoom()
	return h
}

// release may be called again, and on a nil hold.
func (h *hold) release() {
	if h == nil {
		return
	}
	h.shelf.mu.Lock()
	defer h.shelf.mu.Unlock()
	h.tenant.holds -= h.size
	h.shelf.total.holds -= h.size
	h.size = 0
}

// A slot has one turn, and so its ancestors. A turn that several slots lead to is counted once.
type slot struct {
	shelf  *shelf
	tenant *tenantShelf
	// Both are nil if the slot is empty. place is its element in tenant.filled.
	turn  *turn
	place *list.Element
}

func (sh *shelf) newSlot(tenant string) *slot {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	return &slot{shelf: sh, tenant: sh.of(tenant)}
}

// get returns nil if the slot is empty.
func (sl *slot) get() *turn {
	sl.shelf.mu.Lock()
	defer sl.shelf.mu.Unlock()
	return sl.turn
}

// put replaces the slot's turn. It leaves the slot empty if t is nil, or if its chain is too large.
func (sl *slot) put(t *turn) {
	if t.chainSize() > sl.shelf.capacity/2 {
		t = nil
	}
	sl.shelf.mu.Lock()
	defer sl.shelf.mu.Unlock()
	sl.replace(t)
	sl.shelf.makeRoom()
}

// replace needs the shelf's mutex.
func (sl *slot) replace(t *turn) {
	growth := addUser(t) - dropUser(sl.turn)
	sl.tenant.chains += growth
	sl.shelf.total.chains += growth
	if sl.place != nil {
		sl.tenant.filled.Remove(sl.place)
	}
	sl.turn, sl.place = t, nil
	if t != nil {
		sl.place = sl.tenant.filled.PushBack(sl)
	}
}

// addUser returns the size of the turns that were not on the shelf before. t may be nil.
func addUser(t *turn) (added int) {
	for ; t != nil; t = t.parent {
		t.users++
		if t.users > 1 {
			break
		}
		added += t.size()
	}
	return added
}

// dropUser returns the size of the turns that leave the shelf. t may be nil.
func dropUser(t *turn) (freed int) {
	for ; t != nil; t = t.parent {
		t.users--
		if t.users > 0 {
			break
		}
		freed += t.size()
	}
	return freed
}
