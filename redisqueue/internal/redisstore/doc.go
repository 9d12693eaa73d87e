// Package redisstore keeps a durable queue in Redis. This comment describes format 2.
//
// # Keys
//
// Each key starts with PREFIX:{NAME}:, and none has a TTL. Those marked * are new in format 2.
//
//	meta                           hash        the format's version and the totals
//	items, running                 hash        pending and running items, by id
//	due:high, due:normal, due:low  sorted set  pending ids, by due time
//	parked                         sorted set  pending ids that wait for a run of the same id, or for their turn in their topic
//	amended*                       hash        the new value and options of each series that was changed during its run
//	owners                         hash        which consumer holds each id
//	leases, timeouts               sorted set  held ids, by the end of their lease or timeout
//	letters                        hash        dead letters, by key
//	dead                           sorted set  their keys, in the order of death
//	topics*, dead:index*           sorted set  the ids by topic, and the letters' keys by topic and by id
//	turns*, resting*, allowances*  sorted set  under limits, each topic's items in order, and when it may start and is refilled
//	slots*                         hash        under limits, the topic of each id that a consumer holds
//	receipts, receipts:old         hash        the latest call of each process, in case its reply is lost
//
// # Numbers
//
// Binary numbers are big-endian. A time is a double: microseconds since 1970 on the
// server's clock, rounded up. That is exact back to 1685. An earlier time becomes the
// next that a double can hold, and at the earliest -2⁶². A sequence number is a double
// too. It comes before the id in the members of due:* and parked, so those with one
// due time sort in the order of scheduling.
//
// # Meta
//
// Its values are decimal text, and a missing field is zero.
//
//	format    2. The first script that writes changes a 1 to this, and sets unindexed.
//	unindexed how far lua/index.lua has got with the topics that format 1 stored; missing once it is done
//	oldest_reader
//	          the oldest format whose releases may use the keys; if it is missing, format
//	sequence  the last sequence number given out
//	cleared   sequence at the last Clear; a run with a number up to this counts as canceled
//	paused    1 while the queue is paused
//	limited   1 while the queue has limits on each topic, and 0 while their keys may still have entries
//	failed_at the time of the latest failed attempt
//	rotate    when the receipts next age
//	scheduled, replaced, canceled, succeeded, dead, failed, retried: the totals of Stats
//
// # Records
//
// A record is the value in items and in running. By offset and length:
//
//	 0  1  priority: 1 high, 2 normal, 3 low
//	 1  8  due time
//	 9  8  sequence number
//	17  4  leases lost in a row
//	21  8  attempt, from 1
//	29  8  timeout in nanoseconds, or 0
//	37  4  length of the topic
//	41     the topic, and then the encoded value
//
// If the length of the topic has its top bit set, these come before the topic:
//
//	41  8  planned time
//	49  8  the planned time to resume at after a requeued letter, or infinity
//	57  2  length of the rule's text, which is 0 for a requeued run of a series that has ended
//	59     the rule's text
//
// If the length of the topic has its second bit set, the text of the last error follows the
// value, and then that text's length in 2 bytes.
//
// The hash amended has the record that Repeat or Update has brought for a series while that runs.
//
// If a value in the hash items is not a valid record, it gets a header whose sequence
// number and attempt are both 0, and ends as a dead letter. A member of due:* whose record
// is missing, or has another sequence number, is dropped when it falls due.
//
// A dead letter is the time of death; the id and the error's text, each after its
// length in 4 bytes; and then the record. Its key is text that nobody can foresee.
//
// # Topics
//
// The sorted set topics has a member for each id whose pending item, or else whose live run, has a
// topic. dead:index has one for each letter with a topic. All scores are 0. A member is the topic's
// length in one byte, the topic, and the id or the letter's key. A topic of 40 bytes or more is
// replaced by its SHA-1 in hexadecimal. Each letter has one more member in dead:index, which is a zero
// byte and then the same with its id in place of the topic.
//
// # Limits
//
// A topic's key is how its members in topics start. A member of turns is that key, the priority
// as in a record, the due time plus 2⁶³ as an unsigned integer of 8 bytes, and the item's member
// in due:* or parked. All scores are 0. lua/turns.lua says which items have one.
//
// The hash slots has the topic's key for each id that is taken under a limit on concurrency. The
// members of allowances and resting are topics' keys too. The score in allowances is when the topic has its
// whole burst again, and that in resting is when it may next start.
//
// # Owners
//
//	0  1  l running, a running and amended, h in hooks; or running, but
//	      c canceled, r replaced, w replaced and then canceled, m merged by Update
//	1  8  sequence number of the item that was claimed
//	9     token: the consumer's random id, the number of the call that claimed,
//	      @ and the time of the claim in decimal
//
// An outcome or a renewal counts only if it brings the owner's token. Other consumers only
// compare tokens, and Running reads the time. A token may lack the @ and the time, and
// StartedAt is then zero. While an id's hooks run, it has no record in running, but keeps
// its entries in owners and leases.
//
// # Receipts
//
// go-redis sends a command again when the reply is lost. So a sender numbers its calls, and
// a receipt holds the latest number, as a double, and that call's answer. A call with the
// same number gets the answer again, and one with a lower number is refused. Only the
// sender reads the answer, so its form is no part of the format. Receipts age in two
// generations: at most every ten minutes, a write deletes receipts:old and renames receipts
// to receipts:old.
//
// # Scripts
//
// Each call is one script, put together from the files in lua/. It checks the type of
// every key that it will change before it changes one, and adds before it removes.
//
// A call handles at most 128 items of each kind, or 512 renewals, and takes on no more once
// it has read 512 KiB. Some costs grow with the consumers' total Concurrency instead. The
// scripts running.lua and where.lua list all running ids, and exchange.lua reads all slots, and each
// item that it skips because one more lost lease would kill it.
//
// When an item becomes the first of its due:* set, or the queue is resumed, the script
// sends the wait in microseconds to the shard channel PREFIX:{NAME}:wake.
package redisstore
