// Package recipes has the code of docs/recipes.md and docs/production.md, as
// examples and tests. It exports nothing.
package recipes
