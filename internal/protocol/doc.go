// Package protocol describes how a response's deltas get from a worker into
// Postgres, each exactly once. The code is in the packages below it:
//
//   - uplink is the worker's side, and writer is the projector's. Each is a
//     state machine with no goroutine, clock, randomness or I/O: messages and
//     ticks go in, and effects come out. Packages worker and projector are the
//     shells that carry out those effects on NATS and Postgres.
//   - slots is the worker's side of the dispatcher, and is a state machine too.
//   - memstore is a model of the store, and sim runs both state machines
//     against it, on a virtual clock and under faults.
//
// The rules are these.
//
//  1. A run is one worker's execution of one attempt. Its deltas are numbered
//     from 0, and delta 0, its start, claims the attempt. The first start to be
//     committed wins, and every other run of that attempt is told to stop.
//  2. The uplink keeps each delta until it is acknowledged, and sends it again
//     until then. So any message may be lost.
//  3. The writer folds a delta only if its number is the next one. So any
//     message may be repeated, delayed or reordered.
//  4. The writer publishes events and acknowledges deltas only after their
//     commit. So whatever a client has seen, or a worker has dropped, is stored.
//  5. A commit names the epoch of each lease that it writes under, and the
//     store refuses an old epoch. So a projector that was replaced writes nothing.
//  6. After a commit whose outcome is unknown, the writer raises its own epochs
//     before it reads a log again. So that commit cannot land later.
//  7. A large response is loaded, folded and committed in a lane, beside the
//     writer. It is in one lane at a time, and in no batch meanwhile. So its
//     writes stay in order.
package protocol
