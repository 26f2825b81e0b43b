// Package storage is the small file interface under cowseg, with a local and
// an in-memory implementation.
//
// [Files] is all that a flush needs: create, read at an offset, remove.
// [Store] adds what a commit log needs: an atomic put-if-absent, a put that
// replaces, and an ordered listing.
//
// # Names
//
// A name is a relative path of UTF-8 elements joined by '/', such as
// "_delta_log/00000000000000000000.json". No element is empty, "." or "..",
// and a backslash or NUL is refused; see [CheckName]. Folders are implied by
// the names in them, so one name must not be a folder of another.
//
// # Durability
//
// "Durable" means that the name and all its bytes survive a crash of the
// process or a loss of power. A file is durable when [Writer.Finish],
// [Store.Put] or [Store.PutIfAbsent] returns nil. A file made by PutIfAbsent is
// also durable as soon as anyone has opened it or been refused its name, even
// if the call that made it failed or has yet to return. So nobody can act on a
// commit that a crash could still take back.
//
// # Errors
//
// Test errors with [errors.Is]: [io/fs.ErrNotExist] for a missing file,
// [io/fs.ErrExist] for a name that is taken, [io/fs.ErrInvalid] for a bad name
// or offset, [io/fs.ErrClosed] for a handle that has ended, and
// [io.ErrUnexpectedEOF] for a read past the end. [IsTransient] tells a fault
// that may pass from one that will not.
package storage
