import java.io.ByteArrayOutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * RoundTrip SERVERS INPUT FOLDER TOPIC...
 *
 * Writes the lines of INPUT to each topic that is named java-ACKS-CODEC. Then reads as many
 * records from every topic, into a file of its name in FOLDER.
 */
public class RoundTrip {
    public static void main(String[] args) throws Exception {
        List<byte[]> lines = lines(Files.readAllBytes(Path.of(args[1])));
        List<String> topics = List.of(args).subList(3, args.length);
        for (String topic : topics) {
            if (topic.startsWith("java-")) {
                write(args[0], topic, lines);
            }
        }
        read(args[0], topics, lines.size(), Path.of(args[2]));
    }

    static List<byte[]> lines(byte[] text) {
        List<byte[]> lines = new ArrayList<>();
        for (int from = 0, at = 0; at < text.length; at++) {
            if (text[at] == '\n') {
                lines.add(Arrays.copyOfRange(text, from, at));
                from = at + 1;
            }
        }
        return lines;
    }

    static void write(String servers, String topic, List<byte[]> lines) throws Exception {
        String acks = topic.split("-")[1], codec = topic.split("-")[2];
        Map<String, Object> settings = Map.of("bootstrap.servers", servers, "acks", acks, "compression.type", codec);
        List<Future<RecordMetadata>> sent = new ArrayList<>();
        try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            for (byte[] line : lines) {
                sent.add(producer.send(new ProducerRecord<>(topic, line)));
            }
        }
        for (int i = 0; i < sent.size(); i++) {
            long offset = sent.get(i).get().offset();
            if (!acks.equals("0") && offset != i) {
                throw new IllegalStateException(topic + ": record " + i + " was acknowledged at offset " + offset);
            }
        }
    }

    static void read(String servers, List<String> topics, int records, Path folder) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", servers, "auto.offset.reset", "none");
        Map<String, ByteArrayOutputStream> texts = new HashMap<>();
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.assign(topics.stream().map(topic -> new TopicPartition(topic, 0)).toList());
            consumer.seekToBeginning(consumer.assignment());
            for (long left = (long) records * topics.size(); left > 0; ) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    var text = texts.computeIfAbsent(record.topic(), topic -> new ByteArrayOutputStream());
                    text.write(record.value());
                    text.write('\n');
                    left--;
                }
            }
        }
        for (var text : texts.entrySet()) {
            Files.write(folder.resolve(text.getKey()), text.getValue().toByteArray());
        }
    }
}
