-- Returns the server's time.

return now
