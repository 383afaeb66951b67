---@meta
-- The Lua API of airsl-wasm, for the Lua language server. `airsl-wasm types` writes this file.

---@class airsstack.Stat
---@field kind "file"|"dir"|"symlink"
---@field size integer In bytes.
---@field modified integer In Unix seconds.
---@field readonly boolean

---@class airsstack.RunOptions
---@field stdin? string The child's input. By default it has none.
---@field cwd? string A directory inside a granted root.
---@field env? table<string, string> Granted variables to set for this child.
---@field timeout? number Seconds until the child is killed and the call raises.

---@class airsstack.RunResult
---@field status integer The exit code, or -1 if a signal ended the child.
---@field stdout string
---@field stderr string

---@class airsstack.Regex
---@field is_match fun(text: string): boolean
---@field find fun(text: string): string?
---@field find_all fun(text: string): string[]
---@field captures fun(text: string): table<integer|string, string>?
---@field locate fun(text: string, init?: integer): integer?, integer?
---@field replace fun(text: string, replacement: string): string
---@field replace_all fun(text: string, replacement: string): string
---@field split fun(text: string): string[]

---@class airsstack.Granted
---@field fs { read: string[], write: string[] }
---@field env table<string, true>
---@field proc { run: table<string, true> }
---@field limits { memory: integer?, instructions: integer? }
---@field unrestricted boolean

---@class airsstack.Request
---@field url string
---@field method? string By default GET, or POST with `json`.
---@field query? table<string, string|number|boolean|(string|number|boolean)[]> Added to the URL.
---@field headers? table<string, string>
---@field body? string
---@field json? any A value to send as JSON, in the place of `body`.
---@field timeout? number Seconds for the whole exchange; by default 30.
---@field redirects? boolean `false` gives a redirect as it is.
---@field save? string A writable file for the body to replace, if the status is from 200 to 203.

---@class airsstack.Response
---@field status integer
---@field headers table<string, string> By lower-case name.
---@field header_lists table<string, string[]> Each value of each header.
---@field body string
---@field saved? integer The length of a body that went to the file.

---@class airsstack.Span
---@field years? integer
---@field months? integer
---@field weeks? integer
---@field days? integer
---@field hours? integer
---@field minutes? integer
---@field seconds? integer

---@class airsstack.CsvOptions
---@field separator? string By default whichever of `,`, `;` and tab the first line has most of.
---@field header? boolean With `false`, every row is a list.
---@field skip? integer How many lines to pass over first, such as a title above the header.

---@class airsstack.CsvEncodeOptions
---@field separator? string By default `,`.
---@field header? boolean With `false`, the names are not written.
---@field columns? string[] By default every name in the rows, sorted.
---@field formulas? boolean With `true`, a spreadsheet will run a cell such as `=1+1`.

---@alias airsstack.Amount airsstack.Decimal|number|string
---@alias airsstack.Rounding "half_up"|"half_even"|"half_down"|"up"|"down"|"ceiling"|"floor"

---@class airsstack.Decimal
---@operator add(airsstack.Amount): airsstack.Decimal
---@operator sub(airsstack.Amount): airsstack.Decimal
---@operator mul(airsstack.Amount): airsstack.Decimal
---@operator div(airsstack.Amount): airsstack.Decimal
---@operator idiv(airsstack.Amount): airsstack.Decimal
---@operator mod(airsstack.Amount): airsstack.Decimal
---@operator unm: airsstack.Decimal
---@operator concat(airsstack.Amount): string
---@field round fun(self: airsstack.Decimal, places?: integer, mode?: airsstack.Rounding): airsstack.Decimal
---@field abs fun(self: airsstack.Decimal): airsstack.Decimal
---@field tonumber fun(self: airsstack.Decimal): number

---@class airsstack.Url
---@field href string The whole URL, in its normal form.
---@field scheme string
---@field username? string
---@field password? string
---@field host? string
---@field port? integer The scheme's usual one, if the URL has none.
---@field path string
---@field query? string
---@field fragment? string

---The modules that every script has.
---@class airsstack
airsstack = {}

---JSON text. No grant is needed.
---@class airsstack.json
---@field null lightuserdata JSON's `null`.
airsstack.json = {}

---Compact JSON, with object keys sorted.
---@param value any
---@param options? { strict?: boolean }
---@return string
function airsstack.json.encode(value, options) end

---Indented JSON that ends in a newline.
---@param value any
---@param options? { strict?: boolean }
---@return string
function airsstack.json.encode_pretty(value, options) end

---The value of a JSON text. `null` becomes `json.null`, and a byte-order mark is skipped.
---@param text string
---@return any
function airsstack.json.decode(text) end

---Marks `items`, or a new table, as an array, so that it encodes as `[]` when empty.
---@param items? table
---@return table
function airsstack.json.array(items) end

---Path arithmetic. Nothing here touches the disk, and no grant is needed.
---@class airsstack.path
airsstack.path = {}

---The parts joined with `/`. An absolute part discards those before it.
---@param ... string
---@return string
function airsstack.path.join(...) end

---All but the last part; `.` for a bare name.
---@param path string
---@return string
function airsstack.path.dirname(path) end

---The last part.
---@param path string
---@return string
function airsstack.path.basename(path) end

---The last part without its extension.
---@param path string
---@return string
function airsstack.path.stem(path) end

---The extension without its dot, or an empty string.
---@param path string
---@return string
function airsstack.path.ext(path) end

---The path with `.`, `..` and repeated slashes worked out as text.
---@param path string
---@return string
function airsstack.path.normalize(path) end

---The way from `base` down to `path`. Raises if `path` is outside `base`.
---@param path string
---@param base string
---@return string
function airsstack.path.relative_to(path, base) end

---Whether it starts with `/`.
---@param path string
---@return boolean
function airsstack.path.is_absolute(path) end

---The normalized path, from the working directory if it is relative.
---@param path string
---@return string
function airsstack.path.absolute(path) end

---Files under the granted roots: `--allow-read` and `--allow-write`, or `fs.read` and `fs.write` in a policy.
---@class airsstack.fs
airsstack.fs = {}

---The contents, which must be UTF-8.
---@param path string
---@return string
function airsstack.fs.read(path) end

---The contents, whatever they are.
---@param path string
---@return string
function airsstack.fs.read_bytes(path) end

---The lines of a UTF-8 file, without their LF or CRLF.
---@param path string
---@return string[]
function airsstack.fs.read_lines(path) end

---An iterator over the lines, which holds one line at a time. Leaving the `for` loop closes the file.
---@param path string
---@return fun(): string?
function airsstack.fs.lines(path) end

---Whether two files hold the same bytes.
---@param a string
---@param b string
---@return boolean
function airsstack.fs.same_content(a, b) end

---Whether something is there. Outside the read roots it raises, as the next two do.
---@param path string
---@return boolean
function airsstack.fs.exists(path) end

---Whether it is a regular file, or a link to one.
---@param path string
---@return boolean
function airsstack.fs.is_file(path) end

---Whether it is a directory, or a link to one.
---@param path string
---@return boolean
function airsstack.fs.is_dir(path) end

---The `kind`, `size`, `modified` and `readonly` of what the path leads to.
---@param path string
---@return airsstack.Stat
function airsstack.fs.stat(path) end

---As `stat`, but a symlink in the last place is itself described.
---@param path string
---@return airsstack.Stat
function airsstack.fs.lstat(path) end

---The absolute path with symlinks followed.
---@param path string
---@return string
function airsstack.fs.canonicalize(path) end

---The names in a directory, in byte order.
---@param path string
---@return string[]
function airsstack.fs.list(path) end

---The relative paths of everything below a directory, depth first. Symlinks are not entered.
---@param path string
---@return string[]
function airsstack.fs.walk(path) end

---Creates or replaces a file.
---@param path string
---@param data string
function airsstack.fs.write(path, data) end

---Adds to a file, creating it if needed.
---@param path string
---@param data string
function airsstack.fs.append(path, data) end

---Replaces a file through a rename, so that no reader sees half of it.
---@param path string
---@param data string
function airsstack.fs.atomic_write(path, data) end

---Creates a file only if nothing is there, and says whether it did.
---@param path string
---@param data? string
---@return boolean
function airsstack.fs.create_exclusive(path, data) end

---Creates a directory and its parents.
---@param path string
function airsstack.fs.mkdir(path) end

---Removes a file.
---@param path string
function airsstack.fs.remove(path) end

---Removes a directory and all below it.
---@param path string
function airsstack.fs.remove_dir(path) end

---Copies a file. It needs to read `source` and write `target`.
---@param source string
---@param target string
function airsstack.fs.copy(source, target) end

---Moves a file or directory. It needs to write both.
---@param source string
---@param target string
function airsstack.fs.rename(source, target) end

---The path of a new, empty directory. It needs to write the temporary directory.
---@return string
function airsstack.fs.tempdir() end

---The path of a new, empty file there.
---@return string
function airsstack.fs.tempfile() end

---Environment variables, each granted by name: `--allow-env`, or `env.read` in a policy.
---@class airsstack.env
airsstack.env = {}

---The value, or `nil` if it is not set.
---@param name string
---@return string?
function airsstack.env.get(name) end

---The granted variables that are set.
---@return table<string, string>
function airsstack.env.all() end

---Sets a variable, or hides it with `nil`, for `env.get` and child processes. The host's own environment stays as it is.
---@param name string
---@param value? string
function airsstack.env.set(name, value) end

---Child processes, each program granted by its exact spelling: `--allow-exec`, or `proc.run` in a policy.
---@class airsstack.proc
airsstack.proc = {}

---Runs a program with no shell, and gives its `status`, `stdout` and `stderr`.
---@param argv string[]
---@param options? airsstack.RunOptions
---@return airsstack.RunResult
function airsstack.proc.run(argv, options) end

---Where a granted program is on `PATH`, or `nil`.
---@param name string
---@return string?
function airsstack.proc.which(name) end

---Ends the script with a code from 0 (the default) to 255. It needs no grant, and `pcall` cannot catch it.
---@param code? integer
function airsstack.proc.exit(code) end

---Regular expressions in the syntax of Rust's `regex` crate, on UTF-8 text. No grant is needed.
---@class airsstack.regex
airsstack.regex = {}

---Whether the pattern matches anywhere.
---@param pattern string
---@param text string
---@return boolean
function airsstack.regex.is_match(pattern, text) end

---The first match.
---@param pattern string
---@param text string
---@return string?
function airsstack.regex.find(pattern, text) end

---Every match that overlaps no earlier one.
---@param pattern string
---@param text string
---@return string[]
function airsstack.regex.find_all(pattern, text) end

---The groups of the first match, by number and by name. Index 0 is the whole match.
---@param pattern string
---@param text string
---@return table<integer|string, string>?
function airsstack.regex.captures(pattern, text) end

---The first and last byte of the first match from `init` on, counted as `string.find` counts.
---@param pattern string
---@param text string
---@param init? integer
---@return integer? first
---@return integer? last
function airsstack.regex.locate(pattern, text, init) end

---Replaces the first match. `$1` and `${name}` stand for groups, and `$$` for a dollar sign.
---@param pattern string
---@param text string
---@param replacement string
---@return string
function airsstack.regex.replace(pattern, text, replacement) end

---Replaces every match.
---@param pattern string
---@param text string
---@param replacement string
---@return string
function airsstack.regex.replace_all(pattern, text, replacement) end

---The pieces between the matches.
---@param pattern string
---@param text string
---@return string[]
function airsstack.regex.split(pattern, text) end

---The other functions, bound to the pattern. Call them with a dot: `re.find(text)`.
---@param pattern string
---@return airsstack.Regex
function airsstack.regex.compile(pattern) end

---Digests, as lower-case hexadecimal. Only `hash_file` needs a grant.
---@class airsstack.hash
airsstack.hash = {}

---The SHA-256 digest.
---@param data string
---@param options? { raw?: boolean }
---@return string
function airsstack.hash.sha256(data, options) end

---The SHA-512 digest.
---@param data string
---@param options? { raw?: boolean }
---@return string
function airsstack.hash.sha512(data, options) end

---The SHA-1 digest.
---@param data string
---@param options? { raw?: boolean }
---@return string
function airsstack.hash.sha1(data, options) end

---The MD5 digest.
---@param data string
---@param options? { raw?: boolean }
---@return string
function airsstack.hash.md5(data, options) end

---The HMAC of `message`, with SHA-256.
---@param key string
---@param message string
---@param options? { raw?: boolean }
---@return string
function airsstack.hash.hmac_sha256(key, message, options) end

---The HMAC of `message`, with SHA-512.
---@param key string
---@param message string
---@param options? { raw?: boolean }
---@return string
function airsstack.hash.hmac_sha512(key, message, options) end

---The HMAC of `message`, with SHA-1.
---@param key string
---@param message string
---@param options? { raw?: boolean }
---@return string
function airsstack.hash.hmac_sha1(key, message, options) end

---The HMAC of `message`, with MD5.
---@param key string
---@param message string
---@param options? { raw?: boolean }
---@return string
function airsstack.hash.hmac_md5(key, message, options) end

---The digest of a readable file, by `sha256` (the default), `sha512` or `sha1`, in constant memory.
---@param path string
---@param algorithm? "sha256"|"sha512"|"sha1"
---@return string
function airsstack.hash.hash_file(path, algorithm) end

---The bytes themselves in hexadecimal.
---@param data string
---@return string
function airsstack.hash.hex(data) end

---The bytes that hexadecimal digits of either case stand for.
---@param text string
---@return string
function airsstack.hash.unhex(text) end

---Whether two strings are the same, in a time that depends only on their lengths.
---@param a string
---@param b string
---@return boolean
function airsstack.hash.equal(a, b) end

---The HMAC of `data`, by one of the policy's named secrets.
---@param secret string
---@param data string
---@param options? { algorithm?: "sha256"|"sha512"|"sha1", raw?: boolean }
---@return string
function airsstack.hash.sign(secret, data, options) end

---Whether `signature` is that HMAC, compared in constant time. A missing or malformed one gives `false`.
---@param secret string
---@param data string
---@param signature string|nil
---@param options? { algorithm?: "sha256"|"sha512"|"sha1", raw?: boolean }
---@return boolean
function airsstack.hash.verify(secret, data, signature, options) end

---Clocks and dates. Formats are those of `strftime`. No grant is needed.
---@class airsstack.time
airsstack.time = {}

---Unix seconds.
---@return integer
function airsstack.time.now() end

---Unix milliseconds.
---@return integer
function airsstack.time.now_ms() end

---Seconds on a clock that never goes back, for measuring intervals.
---@return number
function airsstack.time.monotonic() end

---The time in `zone`, by default as RFC 3339.
---@param seconds integer
---@param format? string
---@param zone? string
---@return string
function airsstack.time.format(seconds, format, zone) end

---Unix seconds. A text that has no offset or zone of its own is read in `zone`. With neither a format nor a zone, it must be RFC 3339 with an offset.
---@param text string
---@param format? string
---@param zone? string
---@return integer
function airsstack.time.parse(text, format, zone) end

---The time after `span`, a table of whole `years`, `months`, `weeks`, `days`, `hours`, `minutes` and `seconds`, each of either sign.
---@param seconds integer
---@param span airsstack.Span
---@param zone? string
---@return integer
function airsstack.time.add(seconds, span, zone) end

---When the `day`, `week`, `month` or `year` began. A week begins on Monday.
---@param seconds integer
---@param unit "day"|"week"|"month"|"year"
---@param zone? string
---@return integer
function airsstack.time.start_of(seconds, unit, zone) end

---Waits, and burns fuel in proportion. The timeout ends the wait, and a replay skips it.
---@param seconds number
function airsstack.time.sleep(seconds) end

---Path patterns with `*`, `**`, `?`, `[a-z]` and `{a,b}`. Only `**` crosses a `/`.
---@class airsstack.glob
airsstack.glob = {}

---Whether the whole path matches. It needs no grant.
---@param pattern string
---@param path string
---@return boolean
function airsstack.glob.match(pattern, path) end

---The paths of `fs.walk(root)` that match.
---@param root string
---@param pattern string
---@return string[]
function airsstack.glob.walk(root, pattern) end

---The standard streams. No grant is needed.
---@class airsstack.stdio
airsstack.stdio = {}

---The rest of stdin, which must be UTF-8.
---@return string
function airsstack.stdio.read() end

---The same, as a list of lines.
---@return string[]
function airsstack.stdio.lines() end

---Writes to stdout, adding nothing.
---@param data string
function airsstack.stdio.write(data) end

---Writes to stderr, adding nothing.
---@param data string
function airsstack.stdio.error(data) end

---Whether `stdin`, `stdout` (the default) or `stderr` is a terminal.
---@param stream? "stdin"|"stdout"|"stderr"
---@return boolean
function airsstack.stdio.isatty(stream) end

---For hooks that take JSON on stdin and answer on stdout. No grant is needed.
---@class airsstack.hook
airsstack.hook = {}

---Stdin, decoded. Empty input gives an empty table.
---@return any
function airsstack.hook.payload() end

---Writes a value to stdout as JSON.
---@param value any
function airsstack.hook.emit(value) end

---Emits `{hookSpecificOutput = {hookEventName = event, additionalContext = text}}`.
---@param event string
---@param text string
function airsstack.hook.context(event, text) end

---What an extension or plugin sees of its host. No grant is needed.
---@class airsstack.ext
airsstack.ext = {}

---Sets the handler of an event that the host has declared, replacing an earlier one.
---@param event string
---@param handler fun(payload: any): any
function airsstack.ext.on(event, handler) end

---The file, variable and program grants in force, and the memory and instruction limits.
---@return airsstack.Granted
function airsstack.ext.granted() end

---Base64. No grant is needed.
---@class airsstack.base64
airsstack.base64 = {}

---Padded text, on one line. With `url = true`, the URL-safe alphabet and no padding, as in a JWT.
---@param data string
---@param options? { url?: boolean }
---@return string
function airsstack.base64.encode(data, options) end

---The bytes. White space is skipped and padding is optional; anything else raises. `url = true` reads the URL-safe alphabet.
---@param text string
---@param options? { url?: boolean }
---@return string
function airsstack.base64.decode(text, options) end

---HTTP and HTTPS to the granted hosts: `--allow-net HOST[:PORT]`, or `http.hosts` in a policy.
---@class airsstack.http
airsstack.http = {}

---Sends a request, follows redirects, and gives the `status`, `headers` and `body`.
---@param request airsstack.Request
---@return airsstack.Response
function airsstack.http.request(request) end

---Sends up to 64 requests, 8 at a time. Each entry of the result is a response, or `{ error = … }`.
---@param requests airsstack.Request[]
---@return (airsstack.Response|{ error: any })[]
function airsstack.http.request_all(requests) end

---Strings that outlast the run: `--kv FILE`, or `kv` in a policy.
---@class airsstack.kv
airsstack.kv = {}

---The value, or `nil`.
---@param key string
---@return string?
function airsstack.kv.get(key) end

---Stores any bytes. A number is stored as `tostring` writes it, with at most 14 digits for a float. The write is on disk when this returns.
---@param key string
---@param value string
---@param options? { ttl?: number }
function airsstack.kv.set(key, value, options) end

---Stores `value` only if the key holds `expected`, atomically, and says whether it did. `nil` stands for a missing key in both.
---@param key string
---@param expected string|nil
---@param value string|nil
---@param options? { ttl?: number }
---@return boolean
function airsstack.kv.compare_and_set(key, expected, value, options) end

---Removes a key, and says whether it was there.
---@param key string
---@return boolean
function airsstack.kv.delete(key) end

---The keys that start with `prefix`, in byte order. With options, one page of them, and the `after` of the next page if there is one.
---@param prefix? string
---@param options? { limit?: integer, after?: string }
---@return string[] keys
---@return string? after
function airsstack.kv.list(prefix, options) end

---Adds `amount` (by default 1) atomically, and gives the sum. A missing key counts as 0.
---@param key string
---@param amount? integer
---@param options? { ttl?: number }
---@return integer
function airsstack.kv.increment(key, amount, options) end

---Comma-separated values. Only `rows` needs a grant, to read its file.
---@class airsstack.csv
airsstack.csv = {}

---The rows, each keyed by the header, and the names of the columns in order. Every cell is a string.
---@param text string
---@param options? airsstack.CsvOptions
---@return table[] rows
---@return string[]? columns
function airsstack.csv.decode(text, options) end

---An iterator over the rows of a file of any size, and the names of the columns. Leaving the `for` loop closes the file.
---@param path string
---@param options? airsstack.CsvOptions
---@return fun(): table?
---@return string[]? columns
function airsstack.csv.rows(path, options) end

---The text of rows that are tables by name, or lists. Lines end in LF.
---@param rows table[]
---@param options? airsstack.CsvEncodeOptions
---@return string
function airsstack.csv.encode(rows, options) end

---YAML 1.2. No grant is needed.
---@class airsstack.yaml
airsstack.yaml = {}

---The value of a text that has one document. A null, or no document, is `json.null`.
---@param text string
---@return any
function airsstack.yaml.decode(text) end

---The value of each document.
---@param text string
---@return any[]
function airsstack.yaml.decode_all(text) end

---A document, with keys sorted. Tables follow the rules of `json.encode` with `strict`.
---@param value any
---@return string
function airsstack.yaml.encode(value) end

---TOML 1.1. No grant is needed.
---@class airsstack.toml
airsstack.toml = {}

---The document. Dates and times become strings.
---@param text string
---@return table
function airsstack.toml.decode(text) end

---A document, with keys sorted. Tables follow the rules of `json.encode` with `strict`.
---@param document table
---@return string
function airsstack.toml.encode(document) end

---Exact decimal numbers, for money. No grant is needed.
---@class airsstack.decimal
airsstack.decimal = {}

---The decimal of a text such as `"19.99"`, or of a number. A float gives its shortest digits.
---@param value airsstack.Amount
---@return airsstack.Decimal
function airsstack.decimal.new(value) end

---URLs as browsers read them. No grant is needed.
---@class airsstack.url
airsstack.url = {}

---The `scheme`, `username`, `password`, `host`, `port`, `path`, `query` and `fragment` of an absolute URL, and its normal form as `href`.
---@param text string
---@return airsstack.Url
function airsstack.url.parse(text) end

---Where a link on the page `base` leads.
---@param base string
---@param reference string
---@return string
function airsstack.url.join(base, reference) end

---Percent-encodes all but letters, digits and `-._~`.
---@param data string
---@return string
function airsstack.url.encode(data) end

---Undoes percent-encoding. A `+` stays, and a stray `%` raises.
---@param text string
---@return string
function airsstack.url.decode(text) end

---A query string, with names sorted. A list repeats its name.
---@param fields table<string, any>
---@return string
function airsstack.url.encode_query(fields) end

---The first value of each name in a query string or a form, or with `lists = true` a list of all its values.
---@param text string
---@param options? { lists?: boolean }
---@return table<string, any>
function airsstack.url.decode_query(text, options) end

---Randomness from the host's secure source. No grant is needed.
---@class airsstack.random
airsstack.random = {}

---Up to 65,536 random bytes.
---@param count integer
---@return string
function airsstack.random.bytes(count) end

---A version 4 UUID.
---@return string
function airsstack.random.uuid() end
