package main

import "sync"

type status int

const (
	statusUnpaid status = iota
	statusPaid
	statusClosed
)

// database stands in for a table of orders.
type database struct {
	mu       sync.Mutex
	orders   map[int]status
	failures map[int]error
	unpaid   sync.WaitGroup
}

func newDatabase() *database {
	return &database{orders: map[int]status{}, failures: map[int]error{}}
}

func (db *database) place(order int) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.orders[order] = statusUnpaid
	db.unpaid.Add(1)
}

// settle is "UPDATE orders SET status = ? WHERE id = ? AND status = 'unpaid'".
// Of a payment and a closing that race, exactly one gets true.
func (db *database) settle(order int, to status) (bool, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if err := db.failures[order]; err != nil {
		delete(db.failures, order)
		return false, err
	}
	if db.orders[order] != statusUnpaid {
		return false, nil
	}
	db.orders[order] = to
	db.unpaid.Done()
	return true, nil
}

// failOnce makes the next update of an order fail.
func (db *database) failOnce(order int, err error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.failures[order] = err
}

func (db *database) waitUntilAllSettled() { db.unpaid.Wait() }
