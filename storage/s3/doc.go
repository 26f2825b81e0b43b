// Package s3 is a storage.Store in a bucket of Amazon S3 or of any server that
// speaks its protocol, has strongly consistent reads and listings, and honours
// "If-None-Match: *" on a put. The last is tested before the first write.
//
// A request that fails for a passing reason, or stalls, is repeated with
// back-off. Each new object carries a random id in its metadata, so a put whose
// reply was lost is settled by looking at the object that has the name.
//
// Open fetches a file's last 256 KiB, which is all of a commit and the footer
// of most segments. Other reads are widened to aligned blocks of 1 MiB, up to
// eight to a request, which stay in a bounded buffer until the file is closed.
//
// Credentials are given, or come from the AWS variables and shared files. The
// instance metadata service is never asked.
package s3
