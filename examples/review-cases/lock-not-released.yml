# Model-made and model-labelled.
title: Refuse withdrawals past the balance
before:
  bank/account.go: |
    package bank

    import (
    	"errors"
    	"sync"
    )

    var ErrAmount = errors.New("invalid amount")

    type Account struct {
    	mu      sync.Mutex
    	balance int64
    }

    func (a *Account) Withdraw(cents int64) error {
    	if cents <= 0 {
    		return ErrAmount
    	}
    	a.mu.Lock()
    	a.balance -= cents
    	a.mu.Unlock()
    	return nil
    }
after:
  bank/account.go: |
    package bank

    import (
    	"errors"
    	"sync"
    )

    var ErrAmount = errors.New("invalid amount")

    type Account struct {
    	mu      sync.Mutex
    	balance int64
    }

    func (a *Account) Withdraw(cents int64) error {
    	if cents <= 0 {
    		return ErrAmount
    	}
    	a.mu.Lock()
    	if cents > a.balance {
    		return ErrAmount
    	}
    	a.balance -= cents
    	a.mu.Unlock()
    	return nil
    }
defects:
  - path: bank/account.go
    line: 20
    endLine: 21
    description: The early return keeps the mutex, so the next call blocks for ever.
