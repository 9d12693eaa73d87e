// Package recipes has the code of docs/service.md and docs/production.md, as
// examples and tests. It exports nothing.
package recipes
